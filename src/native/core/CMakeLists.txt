find_package(Threads REQUIRED)
find_in_distribution(numpy_header numpy arrayobject.h)

# Includes point down these lists of folders, and only os/ uses the system: see ci/check_layout.py.

# The allocator uses no Python, and is a library of its own so that it can be loaded before Python
# starts. A process then has one heap and one ledger, whichever way its memory is requested.
add_library(allocator OBJECT
  preload/backend.c run/limit.c run/record.c run/os/shared_file.c run/os/table.c
  allocator/allocator.c allocator/file_source.c allocator/fork.c allocator/guard.c
  allocator/inspect.c allocator/ledger.c allocator/place.c allocator/pool.c allocator/recent.c
  allocator/sites.c
  allocator/snapshot.c allocator/tracer.c allocator/workspace.c
  lines/files.c lines/frames.c lines/interpreter.c lines/running.c lines/os/peek.c
  heap/heap.c heap/index.c heap/slab.c
  os/disk.c os/file_thread.c os/host_source.c os/lock.c os/malloc_meter.c os/malloc_trim.c
  os/pages.c os/user_file.c
  common/faults.c)
set_target_properties(allocator PROPERTIES C_VISIBILITY_PRESET default POSITION_INDEPENDENT_CODE ON)
# Its calls to itself are direct, and can be inlined.
target_compile_options(allocator PRIVATE -fno-semantic-interposition)
# The files that every request passes through are compiled as one, for the same reason.
set_target_properties(allocator PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(allocator/allocator.c allocator/pool.c allocator/recent.c heap/heap.c
  heap/index.c PROPERTIES UNITY_GROUP request)
target_link_options(allocator INTERFACE LINKER:-Bsymbolic)
target_link_libraries(allocator PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# The installed library has no SONAME: src/native/malloc/os/start.c says why. A linker would then
# record the library's path in the build folder, so _core is linked to a twin that has one.
add_library(tenure_core MODULE)
add_library(twin SHARED)
set_target_properties(twin PROPERTIES OUTPUT_NAME tenure_core LIBRARY_OUTPUT_DIRECTORY twin)
target_link_libraries(tenure_core PRIVATE allocator)
target_link_libraries(twin PRIVATE allocator)
install(TARGETS tenure_core DESTINATION tenure)

add_extension(_core tenure
  python/contexts/context_type.c python/contexts/exit_type.c python/contexts/reusable_type.c
  python/contexts/stack.c
  python/account_type.c python/caller.c python/cupy_hook.c python/file_type.c
  python/handle_type.c python/method_type.c python/module.c python/numpy_hook.c python/pool_type.c
  python/pressure.c python/temporaries.c python/tracer_type.c python/types.c)
target_include_directories(_core SYSTEM PRIVATE "${numpy_header_folder}/..")
target_compile_options(_core PRIVATE -fno-plt) # a small operation makes dozens of calls
target_link_libraries(_core PRIVATE twin Threads::Threads)
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN")
target_compile_definitions(_core PRIVATE
  TN_VERSION="${SKBUILD_PROJECT_VERSION_FULL}"
  TN_COMPILER="${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}")
