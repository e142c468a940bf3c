find_package(Threads REQUIRED)
find_in_distribution(numpy_header numpy arrayobject.h)

add_extension(_core tenure
  # Sources
  disk.c file.c host.c malloc_trim.c
  # Data structures
  heap.c index.c ledger.c sites.c slab.c
  # The allocator
  allocator.c fork.c guard.c lock.c pool.c snapshot.c survey.c tracer.c workspace.c
  # For tenure.testing
  faults.c malloc_meter.c
  # Python
  account_type.c caller.c cupy_hook.c exiting_type.c handle_type.c hook.c method_type.c module.c opening.c
  pool_type.c pressure.c tracer_type.c)
target_include_directories(_core SYSTEM PRIVATE "${numpy_header_folder}/..")
target_link_libraries(_core PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(_core PRIVATE
  TN_VERSION="${SKBUILD_PROJECT_VERSION_FULL}"
  TN_COMPILER="${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}")
