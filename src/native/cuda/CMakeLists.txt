set(major ${TENURE_CUDA_MAJOR})
set(package tenure_cu${major})
set(settings "${CMAKE_SOURCE_DIR}/packaging/cu${major}/variant.toml")

if(major EQUAL 12)
  set(suffix -cu12) # NVIDIA dropped it from its distributions' names with CUDA 13
endif()
find_in_distribution(cuda_header nvidia-cuda-runtime${suffix} cudaTypedefs.h)
find_in_distribution(dlpack_header apache-tvm-ffi dlpack.h)
find_in_distribution(nvrtc nvidia-cuda-nvrtc${suffix} libnvrtc.so.${major})
find_in_distribution(nvfatbin nvidia-nvfatbin${suffix} libnvfatbin.so.${major})

# NVRTC opens its builtins by name, and must find its own, not a system toolkit's.
add_custom_command(
  OUTPUT fatbin.c
  COMMAND "${CMAKE_COMMAND}" -E env --modify "LD_LIBRARY_PATH=path_list_prepend:${nvrtc_folder}" --
          "${Python_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/make_fatbin.py"
          "${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu" "${settings}" "${nvrtc}" "${nvfatbin}" fatbin.c
  DEPENDS make_fatbin.py kernels.cu "${settings}"
  VERBATIM)

add_extension(_native ${package}
  # CUDA
  device.c driver.c fatbin.c
  # Python
  algebra.c collectives.c dlpack.c libraries.c module.c regions.c work.c)
target_include_directories(_native SYSTEM PRIVATE "${cuda_header_folder}" "${dlpack_header_folder}/..")
target_compile_definitions(_native PRIVATE TN_PACKAGE="${package}")
target_link_libraries(_native PRIVATE ${CMAKE_DL_LIBS})
install(FILES "${CMAKE_SOURCE_DIR}/src/plugins/cuda/__init__.py" DESTINATION ${package})
