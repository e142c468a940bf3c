find_package(Threads REQUIRED)
find_in_distribution(numpy_header numpy arrayobject.h)

add_extension(_core tenure heap.c hook.c host.c index.c ledger.c module.c pool.c pressure.c)
target_include_directories(_core SYSTEM PRIVATE "${numpy_header_folder}/..")
target_link_libraries(_core PRIVATE Threads::Threads)
target_compile_definitions(_core PRIVATE
  TN_VERSION="${SKBUILD_PROJECT_VERSION_FULL}"
  TN_COMPILER="${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}")
