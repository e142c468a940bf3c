# OpenBLAS is vendored here, not by auditwheel, so that `pip install .` gets it too.
find_in_distribution(openblas scipy-openblas64 libscipy_openblas64_.so)
find_in_distribution(cblas scipy-openblas64 cblas.h)
find_in_distribution(licence scipy-openblas64 LICENSE.txt)
find_program(PATCHELF patchelf REQUIRED)

set(renames "${CMAKE_CURRENT_BINARY_DIR}/renames.txt")
execute_process(
  COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/openblas/renames.py" "${openblas}"
  OUTPUT_FILE "${renames}" COMMAND_ERROR_IS_FATAL ANY)

# The loader takes any library of the right name that is already loaded, so the copy is named
# after its content. The prefix stays: threadpoolctl goes by it.
file(SHA256 "${openblas}" digest)
file(SHA256 "${renames}" renaming)
string(SHA256 digest "${digest}${renaming}")
string(SUBSTRING ${digest} 0 8 digest)
set(soname libscipy_openblas64_-${digest}.so)
set(vendored "${CMAKE_CURRENT_BINARY_DIR}/${soname}")
execute_process(
  COMMAND "${PATCHELF}" --set-soname ${soname} --output "${vendored}" "${openblas}"
  COMMAND_ERROR_IS_FATAL ANY)
execute_process(
  COMMAND "${PATCHELF}" --rename-dynamic-symbols "${renames}" "${vendored}"
  COMMAND_ERROR_IS_FATAL ANY)
install(PROGRAMS "${vendored}" DESTINATION tenure.libs)
install(FILES "${licence}" DESTINATION "${SKBUILD_METADATA_DIR}/licenses" RENAME OpenBLAS.txt)

add_extension(_blas tenure decompositions.c module.c products.c openblas/vendor.c)
target_include_directories(_blas SYSTEM PRIVATE "${cblas_folder}")
target_include_directories(_blas PRIVATE openblas)
target_link_libraries(_blas PRIVATE "${vendored}")
set_target_properties(_blas PROPERTIES INSTALL_RPATH "$ORIGIN/../tenure.libs")
