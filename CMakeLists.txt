# Builds one variant: the tenure package, or with TENURE_CUDA_MAJOR or TENURE_MKL a plugin.
# scikit-build-core drives it, from pyproject.toml or packaging/VARIANT/pyproject.toml.
cmake_minimum_required(VERSION 3.26)

cmake_host_system_information(RESULT machine QUERY OS_PLATFORM)
if(NOT CMAKE_HOST_LINUX OR NOT machine MATCHES "^(x86_64|aarch64)$")
  message(FATAL_ERROR
    "Tenure needs Linux on x86-64 or aarch64, and this is ${machine} ${CMAKE_HOST_SYSTEM_NAME}.")
endif()

project(tenure LANGUAGES C)

set(TENURE_CUDA_MAJOR "" CACHE STRING "Build the plugin for this CUDA major, not the library")
option(TENURE_MKL "Build the MKL plugin, not the library" OFF)
option(TENURE_WERROR "Treat warnings as errors, as the pinned compiler can afford to" OFF)

# One build serves every Python with the GIL. A free-threaded Python has no stable ABI to offer.
if(SKBUILD_SABI_COMPONENT)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)
  set(abi USE_SABI 3.11)
elseif(SKBUILD_SOABI MATCHES "^cpython-3(1[4-9]|[2-9][0-9])t")
  find_package(Python 3.14 REQUIRED COMPONENTS Interpreter Development.Module)
  set(Python_SOABI ${SKBUILD_SOABI}) # which differs in a cross-build
else()
  message(FATAL_ERROR
    "Tenure needs CPython 3.11 or later, or free-threaded 3.14 or later, and is built with pip.")
endif()

# A cross-build uses this machine's Python headers, which compile to the same code for both
# architectures. Debian's pyconfig.h only includes another, by the name of the compiler's target.
cmake_path(GET Python_INCLUDE_DIR FILENAME python)
set(pyconfig "/usr/include/${machine}-linux-gnu/${python}/pyconfig.h")
if("$ENV{_PYTHON_HOST_PLATFORM}" MATCHES "^linux-(.+)" AND EXISTS "${pyconfig}")
  configure_file("${pyconfig}" multiarch/${CMAKE_MATCH_1}-linux-gnu/${python}/pyconfig.h COPYONLY)
  include_directories(SYSTEM "${CMAKE_BINARY_DIR}/multiarch")
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
add_compile_definitions(_GNU_SOURCE=1)
include_directories(src/native/core) # the plugins use its common/ and os/ too
add_compile_options(-Wall -Wextra $<$<BOOL:${TENURE_WERROR}>:-Werror>)

# The same source gives the same bytes: no build paths, and no need for the system's strip.
add_compile_options("-ffile-prefix-map=${CMAKE_SOURCE_DIR}=." "-ffile-prefix-map=${CMAKE_BINARY_DIR}=.")
add_link_options($<$<CONFIG:Release>:-s> LINKER:-z,noexecstack)

function(add_extension name package)
  Python_add_library(${name} MODULE WITH_SOABI ${abi} ${ARGN})
  install(TARGETS ${name} DESTINATION ${package})
endfunction()

# Finds a file of an installed build requirement without importing it. A cross-build is given a
# folder with the other platform's packages.
function(find_in_distribution variable distribution filename)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c [[
import importlib.metadata, os, sys
path = [*filter(None, [os.environ.get("TENURE_RELEASE_CROSS_PACKAGES")]), *sys.path]
found = next(iter(importlib.metadata.distributions(name=sys.argv[1], path=path)))
print(next(f.locate() for f in found.files if f.name == sys.argv[2]))
]] ${distribution} ${filename}
    OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    message(FATAL_ERROR "${filename} is missing: install the build requirement ${distribution}.")
  endif()
  cmake_path(GET path PARENT_PATH folder)
  set(${variable} "${path}" PARENT_SCOPE)
  set(${variable}_folder "${folder}" PARENT_SCOPE)
endfunction()

if(TENURE_CUDA_MAJOR)
  add_subdirectory(src/native/cuda)
elseif(TENURE_MKL)
  add_subdirectory(src/native/mkl)
else()
  add_subdirectory(src/native/core)
  add_subdirectory(src/native/malloc)
  add_subdirectory(src/native/blas)
  add_subdirectory(src/native/fusion)
  add_subdirectory(src/native/words)
endif()
