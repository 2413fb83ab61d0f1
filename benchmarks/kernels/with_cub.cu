// The kernels that CUB's DeviceScan::InclusiveSum and DeviceRadixSort::SortPairs launch for int32,
// with its own tuning. They are no public interface, so the version of CCCL is pinned.
#define CCCL_DISABLE_PDL  // overlapping launches need the CUDA runtime
#include <cub/device/dispatch/kernels/kernel_radix_sort.cuh>
#include <cub/device/dispatch/kernels/kernel_scan.cuh>

namespace scan = cub::detail::scan;
namespace sort = cub::detail::radix_sort;
using Plus = cuda::std::plus<>;
using Tiles = cub::ScanTileState<int>;
using Scan = scan::policy_selector_from_types<const int *, int *, int, unsigned, Plus>;
using Sort = sort::policy_selector_from_types<int, int, unsigned>;
constexpr auto ascending = cub::SortOrder::Ascending;

// Never called: naming the kernels instantiates them.
__device__ void instantiate() {
    (void)&scan::DeviceScanInitKernel<Scan, const int *, int *, Tiles, int>;
    (void)&scan::DeviceScanKernel<Scan, const int *, int *, Tiles, Plus, cub::NullType, unsigned, int, false>;
    (void)&sort::DeviceRadixSortHistogramKernel<Sort, ascending, int, unsigned>;
    (void)&sort::DeviceRadixSortExclusiveSumKernel<Sort, unsigned>;
    (void)&sort::DeviceRadixSortOnesweepKernel<Sort, ascending, int, int, unsigned, int>;
}

extern "C" __global__ void tuning(int *out) {
    constexpr auto scans = cub::detail::current_policy<Scan>().lookback;
    constexpr auto sorts = cub::detail::current_policy<Sort>();
    out[0] = scans.threads_per_block, out[1] = scans.items_per_thread;
    out[2] = sorts.onesweep.threads_per_block, out[3] = sorts.onesweep.items_per_thread;
    out[4] = sorts.histogram.threads_per_block, out[5] = sorts.histogram.items_per_thread;
    out[6] = sorts.exclusive_sum.threads_per_block;
}
