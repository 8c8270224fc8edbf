// More of CUB and Thrust, on sizes that leave a tile partly filled. For `exec --sanitize`.
#include <algorithm>
#include <cub/cub.cuh>
#include <numeric>
#include <thrust/device_vector.h>
#include <thrust/sort.h>

const int N = 12345;

template <class T> struct Array {
  T *data;
  explicit Array(int count = N) { OK(cudaMalloc(&data, count * sizeof(T))); }
  Array(const std::vector<T> &given) : Array(given.size()) {
    OK(cudaMemcpy(data, given.data(), given.size() * sizeof(T), cudaMemcpyDefault));
  }
  ~Array() { cudaFree(data); }
  std::vector<T> first(int count) {
    std::vector<T> copied(count);
    OK(cudaMemcpy(copied.data(), data, count * sizeof(T), cudaMemcpyDefault));
    return copied;
  }
};

static std::vector<int> numbers(int limit) {
  std::vector<int> made(N);
  for (int &each : made) each = rand() % limit;
  return made;
}

#define CUB(algorithm, ...) \
  do { size_t size = 0; \
       OK(cub::algorithm(nullptr, size, __VA_ARGS__)); \
       OK(cub::algorithm(Array<char>(size).data, size, __VA_ARGS__)); } while (0)

struct Odd { __host__ __device__ bool operator()(int x) const { return x & 1; } };
struct Greater { __host__ __device__ bool operator()(int x, int y) const { return x > y; } };
struct Plus { __device__ double operator()(double x, double y) const { return x + y; } };

CASE(sort_pairs) {
  auto host = numbers(1 << 20);
  Array<int> keys(host), sorted, values;
  CUB(DeviceRadixSort::SortPairs, keys.data, sorted.data, keys.data, values.data, N);
  std::sort(host.begin(), host.end());
  TRUE(values.first(N) == host);
  CUB(DeviceRadixSort::SortPairs, keys.data, sorted.data, keys.data, values.data, 777);
}

CASE(merge_sort) {
  auto host = numbers(1000);
  Array<int> keys(host);
  thrust::sort(thrust::device, keys.data, keys.data + N, Greater());
  std::sort(host.begin(), host.end(), Greater());
  TRUE(keys.first(N) == host);
}

CASE(scan_of_doubles) {
  Array<double> ones(std::vector<double>(N, 1)), sums;
  CUB(DeviceScan::ExclusiveSum, ones.data, sums.data, N);
  EQUAL(sums.first(N).back(), N - 1);
}

CASE(select_if) {
  auto host = numbers(1000);
  Array<int> in(host), out, count(1);
  CUB(DeviceSelect::If, in.data, out.data, count.data, N, Odd());
  host.erase(std::remove_if(host.begin(), host.end(), [](int x) { return !Odd()(x); }), host.end());
  TRUE(out.first(count.first(1)[0]) == host);
}

CASE(unique) {
  auto host = numbers(3);
  Array<int> in(host), out, count(1);
  CUB(DeviceSelect::Unique, in.data, out.data, count.data, N);
  host.erase(std::unique(host.begin(), host.end()), host.end());
  TRUE(out.first(count.first(1)[0]) == host);
}

CASE(reduce_by_key) {
  Array<int> keys(numbers(2)), out, count(1);
  Array<double> ones(std::vector<double>(N, 1)), sums;
  CUB(DeviceReduce::ReduceByKey, keys.data, out.data, ones.data, sums.data, count.data, Plus(), N);
  auto found = sums.first(count.first(1)[0]);
  EQUAL(std::accumulate(found.begin(), found.end(), 0.0), N);
}

CASE(run_lengths) {
  Array<int> keys(numbers(2)), out, lengths, count(1);
  CUB(DeviceRunLengthEncode::Encode, keys.data, out.data, lengths.data, count.data, N);
  auto found = lengths.first(count.first(1)[0]);
  EQUAL(std::accumulate(found.begin(), found.end(), 0), N);
}

CASE(place_of_the_greatest) {
  auto host = numbers(1 << 30);
  Array<double> in(std::vector<double>(host.begin(), host.end()));
  Array<cub::KeyValuePair<int, double>> best(1);
  CUB(DeviceReduce::ArgMax, in.data, best.data, N);
  EQUAL(best.first(1)[0].key, std::max_element(host.begin(), host.end()) - host.begin());
}

CASE(histogram) {
  auto host = numbers(100);
  Array<int> in(host), bins(100);
  CUB(DeviceHistogram::HistogramEven, in.data, bins.data, 101, 0, 100, N);
  EQUAL(bins.first(100)[42], std::count(host.begin(), host.end(), 42));
}
