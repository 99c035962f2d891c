// Enough of CUDA to run the provider on the host, where sanitizers can check its indices and barriers.
// A block's threads are real threads, blocks run one after another, and device memory is the heap.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>
#include <vector>

#ifdef __GLIBC__
#include <pthread.h>
#endif

#define __host__
#define __device__
#define __global__
#define __shared__ static

enum cudaError_t { cudaSuccess, cudaErrorMemoryAllocation, cudaErrorInsufficientDriver };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
constexpr unsigned cudaStreamNonBlocking = 1;
using cudaStream_t = char*;

struct dim3 {
  unsigned x, y, z;
};

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
};

inline thread_local dim3 threadIdx, blockIdx;
inline dim3 gridDim, blockDim;

inline void __syncthreads() {
  static std::mutex mutex;
  static std::condition_variable all_arrived;
  static unsigned arrived = 0, round = 0;
  std::unique_lock lock(mutex);
  if (++arrived < blockDim.x) return all_arrived.wait(lock, [mine = round] { return round != mine; });
  arrived = 0;
  ++round;
  all_arrived.notify_all();
}

// Of the threads that start from now on. Returns the size before. Valgrind is 25 times slower with the usual 8 MiB.
inline size_t set_stack_size(size_t bytes) {
#ifdef __GLIBC__
  pthread_attr_t attributes;
  if (pthread_getattr_default_np(&attributes)) return bytes;
  const size_t wanted = bytes;
  pthread_attr_getstacksize(&attributes, &bytes);
  pthread_attr_setstacksize(&attributes, wanted);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
#endif
  return bytes;
}

inline std::mutex one_launch_at_a_time;

template <class Kernel, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, Kernel kernel, Arguments... arguments) {
  std::lock_guard lock(one_launch_at_a_time);
  // A small grid makes the kernels loop, as they must for large inputs on a GPU.
  gridDim = {std::min(config->gridDim.x, 2u), 1, 1};
  blockDim = config->blockDim;
  std::vector<std::thread> threads;
  const size_t usual_stack = set_stack_size(128 << 10);
  for (unsigned thread = 0; thread < blockDim.x; ++thread) {
    threads.emplace_back([&, thread] {
      threadIdx.x = thread;
      for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
        kernel(arguments...);
        __syncthreads();
      }
    });
  }
  set_stack_size(usual_stack);
  for (std::thread& thread : threads) thread.join();
  return cudaSuccess;
}

inline const char* cudaGetErrorString(cudaError_t) { return "out of memory"; }

inline cudaError_t cudaGetDeviceCount(int* count) {
  if (std::getenv("SIMULATE_NO_DRIVER")) return cudaErrorInsufficientDriver;
  *count = 1;
  return cudaSuccess;
}

inline cudaError_t cudaMalloc(void** block, size_t bytes) {
  *block = std::malloc(bytes);
  return *block ? cudaSuccess : cudaErrorMemoryAllocation;
}

inline cudaError_t cudaFree(void* block) {
  std::free(block);
  return cudaSuccess;
}

inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t) {
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}

inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  *stream = new char;
  return cudaSuccess;
}

inline cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
