# The malloc that `tenure run` preloads. It loads the core itself: see os/start.c.
set(run_before_sanitizers_start os/advice.c os/family.c os/mallinfo.c os/next.c os/start.c)
add_library(tenure_malloc SHARED ${run_before_sanitizers_start} large.c os/redirect.c)
set_source_files_properties(${run_before_sanitizers_start} PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
target_include_directories(tenure_malloc PRIVATE .)
target_compile_options(tenure_malloc PRIVATE -fno-builtin -ftls-model=initial-exec)
target_link_options(tenure_malloc PRIVATE LINKER:-Bsymbolic LINKER:-z,now)
target_link_libraries(tenure_malloc PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS tenure_malloc DESTINATION tenure)
