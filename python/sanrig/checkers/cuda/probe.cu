// Writes past the end of a block on the GPU. Where there is none, it says why.
#include <cstdio>

__global__ void overflow(int* block) { block[4] = 1; }

int main() {
  int* block = nullptr;
  if (cudaError_t error = cudaMalloc(&block, 4 * sizeof(int))) {
    std::printf("no GPU: %s\n", cudaGetErrorString(error));
    return 1;
  }
  overflow<<<1, 1>>>(block);
  cudaDeviceSynchronize();
  cudaFree(block);
}
