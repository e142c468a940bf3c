/* NVIDIA's libraries other than the driver, loaded at run time. Their headers come only in wheels
 * of several gigabytes, so the few signatures and constants that Tenure needs are declared here.
 * tests/doubles/check_tables.c checks them against the real headers of both CUDA versions. */
#ifndef TN_LIBRARIES_H
#define TN_LIBRARIES_H

#include <stddef.h>
#include <stdint.h>

/* These struct tags are the headers' own. The headers' enums are all compatible with unsigned
 * int. */
struct CUstream_st;
struct cublasContext;
struct cusolverDnContext;
struct cusolverDnParams;
struct ncclComm;
struct nvmlDevice_st;
struct nvmlProcessInfo_v2_st;
struct float2;
struct double2;

#define TN_GEAM(T)                                                                                 \
    (struct cublasContext *, unsigned, unsigned, int, int, const T *, const T *, int, const T *,   \
     const T *, int, T *, int)

#define TN_TRSM(T)                                                                                 \
    (struct cublasContext *, unsigned, unsigned, unsigned, unsigned, int, int, const T *,          \
     const T *, int, T *, int)

/* Each entry is a return type, a symbol and its parameters. All are in CUDA 12.0. */
#define TN_CUBLAS_FUNCTIONS(X)                                                                     \
    X(unsigned, cublasGetProperty, (unsigned, int *))                                              \
    X(const char *, cublasGetStatusName, (unsigned))                                               \
    X(unsigned, cublasCreate_v2, (struct cublasContext **))                                        \
    X(unsigned, cublasSetStream_v2, (struct cublasContext *, struct CUstream_st *))                \
    X(unsigned, cublasSetWorkspace_v2, (struct cublasContext *, void *, size_t))                   \
    X(unsigned, cublasGemmEx,                                                                      \
      (struct cublasContext *, unsigned, unsigned, int, int, int, const void *, const void *,      \
       unsigned, int, const void *, unsigned, int, const void *, void *, unsigned, int, unsigned,  \
       int))                                                                                       \
    X(unsigned, cublasGemmStridedBatchedEx,                                                        \
      (struct cublasContext *, unsigned, unsigned, int, int, int, const void *, const void *,      \
       unsigned, int, long long, const void *, unsigned, int, long long, const void *, void *,     \
       unsigned, int, long long, int, unsigned, int))                                              \
    X(unsigned, cublasSgeam, TN_GEAM(float))                                                       \
    X(unsigned, cublasDgeam, TN_GEAM(double))                                                      \
    X(unsigned, cublasCgeam, TN_GEAM(struct float2))                                               \
    X(unsigned, cublasZgeam, TN_GEAM(struct double2))                                              \
    X(unsigned, cublasStrsm_v2, TN_TRSM(float))                                                    \
    X(unsigned, cublasDtrsm_v2, TN_TRSM(double))                                                   \
    X(unsigned, cublasCtrsm_v2, TN_TRSM(struct float2))                                            \
    X(unsigned, cublasZtrsm_v2, TN_TRSM(struct double2))

#define TN_CUSOLVER_FUNCTIONS(X)                                                                   \
    X(unsigned, cusolverGetProperty, (unsigned, int *))                                            \
    X(unsigned, cusolverDnCreate, (struct cusolverDnContext **))                                   \
    X(unsigned, cusolverDnCreateParams, (struct cusolverDnParams **))                              \
    X(unsigned, cusolverDnSetStream, (struct cusolverDnContext *, struct CUstream_st *))           \
    X(unsigned, cusolverDnXgetrf_bufferSize,                                                       \
      (struct cusolverDnContext *, struct cusolverDnParams *, int64_t, int64_t, unsigned,          \
       const void *, int64_t, unsigned, size_t *, size_t *))                                       \
    X(unsigned, cusolverDnXgetrf,                                                                  \
      (struct cusolverDnContext *, struct cusolverDnParams *, int64_t, int64_t, unsigned, void *,  \
       int64_t, int64_t *, unsigned, void *, size_t, void *, size_t, int *))                       \
    X(unsigned, cusolverDnXgetrs,                                                                  \
      (struct cusolverDnContext *, struct cusolverDnParams *, unsigned, int64_t, int64_t,          \
       unsigned, const void *, int64_t, const int64_t *, unsigned, void *, int64_t, int *))        \
    X(unsigned, cusolverDnXpotrf_bufferSize,                                                       \
      (struct cusolverDnContext *, struct cusolverDnParams *, unsigned, int64_t, unsigned,         \
       const void *, int64_t, unsigned, size_t *, size_t *))                                       \
    X(unsigned, cusolverDnXpotrf,                                                                  \
      (struct cusolverDnContext *, struct cusolverDnParams *, unsigned, int64_t, unsigned, void *, \
       int64_t, unsigned, void *, size_t, void *, size_t, int *))

#define TN_NCCL_FUNCTIONS(X)                                                                       \
    X(unsigned, ncclGetVersion, (int *))                                                           \
    X(const char *, ncclGetErrorString, (unsigned))                                                \
    X(unsigned, ncclCommInitAll, (struct ncclComm **, int, const int *))                           \
    X(unsigned, ncclGroupStart, (void))                                                            \
    X(unsigned, ncclGroupEnd, (void))                                                              \
    X(unsigned, ncclAllReduce,                                                                     \
      (const void *, void *, size_t, unsigned, unsigned, struct ncclComm *, struct CUstream_st *)) \
    X(unsigned, ncclBroadcast,                                                                     \
      (const void *, void *, size_t, unsigned, int, struct ncclComm *, struct CUstream_st *))

#define TN_NVML_FUNCTIONS(X)                                                                       \
    X(unsigned, nvmlInit_v2, (void))                                                               \
    X(unsigned, nvmlDeviceGetHandleByPciBusId_v2, (const char *, struct nvmlDevice_st **))         \
    X(unsigned, nvmlDeviceGetComputeRunningProcesses_v3,                                           \
      (struct nvmlDevice_st *, unsigned *, struct nvmlProcessInfo_v2_st *))

/* Tenure's name for each constant has the prefix TN_. */
#define TN_CONSTANTS(X)                                                                            \
    X(MAJOR_VERSION, 0)                                                                            \
    X(MINOR_VERSION, 1)                                                                            \
    X(CUDA_R_32F, 0)                                                                               \
    X(CUDA_R_64F, 1)                                                                               \
    X(CUDA_C_32F, 4)                                                                               \
    X(CUDA_C_64F, 5)                                                                               \
    X(CUBLAS_OP_N, 0)                                                                              \
    X(CUBLAS_OP_T, 1)                                                                              \
    X(CUBLAS_OP_C, 2)                                                                              \
    X(CUBLAS_SIDE_LEFT, 0)                                                                         \
    X(CUBLAS_DIAG_NON_UNIT, 0)                                                                     \
    X(CUBLAS_FILL_MODE_LOWER, 0)                                                                   \
    X(CUBLAS_FILL_MODE_UPPER, 1)                                                                   \
    X(CUBLAS_COMPUTE_32F, 68)                                                                      \
    X(CUBLAS_COMPUTE_64F, 70)                                                                      \
    X(CUBLAS_GEMM_DEFAULT, -1)                                                                     \
    X(CUBLAS_STATUS_ALLOC_FAILED, 3)                                                               \
    X(CUSOLVER_STATUS_ALLOC_FAILED, 2)                                                             \
    X(ncclSum, 0)                                                                                  \
    X(ncclInt8, 0)                                                                                 \
    X(ncclUint8, 1)                                                                                \
    X(ncclInt32, 2)                                                                                \
    X(ncclUint32, 3)                                                                               \
    X(ncclInt64, 4)                                                                                \
    X(ncclUint64, 5)                                                                               \
    X(ncclFloat16, 6)                                                                              \
    X(ncclFloat32, 7)                                                                              \
    X(ncclFloat64, 8)

#define TN_ENUMERATE(name, value) TN_##name = value,
enum { TN_CONSTANTS(TN_ENUMERATE) };
#undef TN_ENUMERATE

/* As nvmlProcessInfo_t. */
typedef struct {
    unsigned pid;
    unsigned long long usedGpuMemory;
    unsigned gpuInstanceId, computeInstanceId;
} tn_nvml_process;

typedef struct {
#define TN_DECLARE(result, name, parameters) result(*name) parameters;
    TN_CUBLAS_FUNCTIONS(TN_DECLARE)
    TN_CUSOLVER_FUNCTIONS(TN_DECLARE)
    TN_NCCL_FUNCTIONS(TN_DECLARE)
    TN_NVML_FUNCTIONS(TN_DECLARE)
#undef TN_DECLARE
} tn_libraries;

extern tn_libraries tn_nv;

#endif
