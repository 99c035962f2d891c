#include <dlfcn.h>

#include <cstdlib>
#include <string>

__global__ void fill(int* cells) { cells[threadIdx.x] = 1; }

__attribute__((noinline)) static void on_device(int threads, bool frees) {
  int* cells = nullptr;
  if (cudaMalloc(&cells, 4 * sizeof(int))) return;
  fill<<<1, threads>>>(cells);
  cudaDeviceSynchronize();
  if (frees) cudaFree(cells);
}

static void on_host(int index, bool frees) {
  volatile int* cells = static_cast<int*>(std::calloc(4, sizeof(int)));
  cells[index] = 1;
  if (frees) std::free(const_cast<int*>(cells));
}

int main(int, char** argv) {
  std::string test = argv[1];
  if (test.find("device") == 0) on_device(test == "device_overflows" ? 5 : 4, test != "device_leaks");
  for (int i = 0; i < 8 && test.find("host") == 0; i++) on_host(test == "host_overflows" ? 4 : 3, test != "host_leaks");
  if (test == "driver_leaks") return !dlopen(std::getenv("DRIVER"), RTLD_NOW);
  if (test == "has_the_gap") return std::string(std::getenv("ASAN_OPTIONS")).find("protect_shadow_gap=0") == test.npos;
  return test == "fails";
}
