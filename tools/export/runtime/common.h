#ifndef CLCUDA_EXPORT_FORMAT
#define CLCUDA_EXPORT_FORMAT @FORMAT@

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
#define CLCUDA_ALIGNED(bytes) alignas(bytes)
#else
#define CLCUDA_ALIGNED(bytes) _Alignas(bytes)
#endif

typedef enum {
    CLCUDA_OK = 0,
    CLCUDA_BAD_ARGUMENT = 1, /* nothing has run */
    CLCUDA_KERNEL_FAULT = 2,
    CLCUDA_OUT_OF_MEMORY = 3,
    CLCUDA_DEVICE_ERROR = 4
} clcuda_status;

/* The bits of an IEEE binary16. */
typedef uint16_t clcuda_half;
typedef uint16_t clcuda_bfloat16;

typedef struct {
    int64_t grid[3], block[3], shared_bytes;
} clcuda_launch;

static inline clcuda_launch clcuda_launch_1d(int64_t blocks, int64_t threads) {
    clcuda_launch launch = {{blocks, 1, 1}, {threads, 1, 1}, 0};
    return launch;
}

#elif CLCUDA_EXPORT_FORMAT != @FORMAT@
#error "these headers were exported in different formats; export them with one version of clcuda"
#endif
