# MKL is found at run time, so the build needs only its headers.
find_in_distribution(mkl_header mkl-include mkl.h)

add_extension(_blas tenure_mkl ../blas/decompositions.c ../blas/module.c ../blas/products.c vendor.c)
target_include_directories(_blas SYSTEM PRIVATE "${mkl_header_folder}")
target_include_directories(_blas PRIVATE .)
target_compile_definitions(_blas PRIVATE TN_LIBRARY="libmkl_rt.so.3")
target_link_libraries(_blas PRIVATE ${CMAKE_DL_LIBS})
install(FILES "${CMAKE_SOURCE_DIR}/src/plugins/mkl/__init__.py" DESTINATION tenure_mkl)
