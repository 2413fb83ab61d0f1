// cuSPARSE's products of a CSR matrix.
#include "common.h"

#define SPARSE(...) { return guarded(__func__, CUSPARSE_STATUS_INVALID_VALUE, [&] { __VA_ARGS__; }); }

constexpr size_t sparse_room = 2000;

// A dense descriptor is rows, columns, ld and type, in row order.
template <class T>
static void multiply(cusparseHandle_t handle, const void *alpha, Object a, Object x, const void *beta, Object y, char *room) {
  Index rows = a.numbers[0], inner = a.numbers[1], count = a.numbers[2], n = x.numbers[1];
  require(x.numbers[0] == inner && y.numbers[0] == rows && y.numbers[1] == n, "the shapes differ");
  int *offsets = reach<int>(a.pointers[0], rows + 1), *indices = reach<int>(a.pointers[1], count);
  T *values = reach<T>(a.pointers[2], count);
  Matrix<T> from(x.pointers[0], n, inner, x.numbers[2]), to(y.pointers[0], n, rows, y.numbers[2]);
  if (n > 65535 * 16) return;  // as before version 12.7.2, whose grid is then too tall
  later(handle, [=, alpha = *(T *)alpha, beta = *(T *)beta] {
    memset(room, 0xAB, sparse_room);
    for (Index i = 0; i < rows; i++)
      for (Index j = 0; j < n; j++) {
        T sum = 0;
        for (Index at = offsets[i]; at < offsets[i + 1]; at++) sum += values[at] * from(j, indices[at]);
        to(j, i) = alpha * sum + beta * to(j, i);
      }
  });
}

static void multiply(cusparseHandle_t handle, const void *alpha, Object a, Object x, const void *beta, Object y,
                     cudaDataType type, void *room) {
  require(a.numbers[3] == type && x.numbers[3] == type && y.numbers[3] == type, "the types differ");
  auto function = type == CUDA_R_32F ? multiply<float> : type == CUDA_R_64F ? multiply<double>
                : type == CUDA_C_32F ? multiply<complex<float>> : multiply<complex<double>>;
  function(handle, alpha, a, x, beta, y, reach<char>(room, sparse_room));
}

extern "C" {
cusparseStatus_t cusparseCreate(cusparseHandle_t *handle) SPARSE(create(handle))
cusparseStatus_t cusparseDestroy(cusparseHandle_t handle) SPARSE(destroy(handle))
cusparseStatus_t cusparseSetStream(cusparseHandle_t handle, cudaStream_t stream) SPARSE(object(handle).stream = stream)
cusparseStatus_t cusparseDestroySpMat(cusparseConstSpMatDescr_t d) SPARSE(destroy(d))
cusparseStatus_t cusparseDestroyDnVec(cusparseConstDnVecDescr_t d) SPARSE(destroy(d))
cusparseStatus_t cusparseDestroyDnMat(cusparseConstDnMatDescr_t d) SPARSE(destroy(d))
cusparseStatus_t cusparseCreateCsr(cusparseSpMatDescr_t *d, int64_t rows, int64_t columns, int64_t count, void *offsets,
                                   void *indices, void *values, cusparseIndexType_t offset_type,
                                   cusparseIndexType_t index_type, cusparseIndexBase_t base, cudaDataType type)
    SPARSE(require(offset_type == CUSPARSE_INDEX_32I && index_type == offset_type && !base, "other indices");
           create(d, {rows, columns, count, type}, {offsets, indices, values}))
cusparseStatus_t cusparseCreateDnVec(cusparseDnVecDescr_t *d, int64_t n, void *values, cudaDataType type)
    SPARSE(create(d, {n, 1, 1, type}, {values}))
cusparseStatus_t cusparseCreateDnMat(cusparseDnMatDescr_t *d, int64_t rows, int64_t columns, int64_t ld, void *values,
                                     cudaDataType type, cusparseOrder_t order)
    SPARSE(require(order == CUSPARSE_ORDER_ROW, "column order"); create(d, {rows, columns, ld, type}, {values}))
cusparseStatus_t cusparseSpMV_bufferSize(cusparseHandle_t, cusparseOperation_t, const void *, cusparseConstSpMatDescr_t,
                                         cusparseConstDnVecDescr_t, const void *, cusparseDnVecDescr_t, cudaDataType,
                                         cusparseSpMVAlg_t, size_t *size) SPARSE(*size = sparse_room)
cusparseStatus_t cusparseSpMM_bufferSize(cusparseHandle_t, cusparseOperation_t, cusparseOperation_t, const void *,
                                         cusparseConstSpMatDescr_t, cusparseConstDnMatDescr_t, const void *,
                                         cusparseDnMatDescr_t, cudaDataType, cusparseSpMMAlg_t, size_t *size)
    SPARSE(*size = sparse_room)
cusparseStatus_t cusparseSpMV(cusparseHandle_t handle, cusparseOperation_t op, const void *alpha,
                              cusparseConstSpMatDescr_t a, cusparseConstDnVecDescr_t x, const void *beta,
                              cusparseDnVecDescr_t y, cudaDataType type, cusparseSpMVAlg_t, void *room)
    SPARSE(require(!op, "transposes"); multiply(handle, alpha, object(a), object(x), beta, object(y), type, room))
cusparseStatus_t cusparseSpMM(cusparseHandle_t handle, cusparseOperation_t op_a, cusparseOperation_t op_x,
                              const void *alpha, cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t x,
                              const void *beta, cusparseDnMatDescr_t y, cudaDataType type, cusparseSpMMAlg_t, void *room)
    SPARSE(require(!op_a && !op_x, "transposes"); multiply(handle, alpha, object(a), object(x), beta, object(y), type, room))
}
