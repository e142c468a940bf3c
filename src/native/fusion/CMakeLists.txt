find_package(Threads REQUIRED)
find_in_distribution(numpy_header numpy arrayobject.h)

add_extension(_strips tenure caster.c grid.c kernel.c module.c moves.c stand_in.c team.c)
target_include_directories(_strips SYSTEM PRIVATE "${numpy_header_folder}/..")
target_link_libraries(_strips PRIVATE m Threads::Threads)
set_source_files_properties(caster.c kernel.c stand_in.c team.c
  PROPERTIES COMPILE_DEFINITIONS NO_IMPORT)
