// Extensions of the language, and qualifiers that hide in macros from outside the tree.

__global__ void in_a_statement_expression(float* x, int width) {
  const int row = 0;
  x[({ const int row = blockIdx.x; row * width; })] = 0;  // reported
  x[row * width + threadIdx.x] = 0;
}

__global__ void added_atomically(unsigned long long* total, int width) {
  atomicAdd(total, blockIdx.x * width);  // not safe
}

void launch(float* x, unsigned long long* total, int rows, int width) {
  in_a_statement_expression<<<rows, 1>>>(x, width);
  added_atomically<<<rows, 1>>>(total, width);
}

void with_a_lambda(float* x, int rows, int width) {
  lib::each(rows, LIB_LAMBDA(int row) { x[row * width] = 0; });  // not safe
}

void with_a_count(float* x, size_t count) {
  lib::launch(count, [=] __device__(int i) { x[i] = 0; });  // not safe
}

struct Clear {
  float* x;
  int width;
  LIB_HOST_DEVICE void operator()(int row) const { x[row * width] = 0; }  // not safe
};

LIB_GLOBAL void clear(float* x, int width) {
  x[lib::thread() * width] = 0;  // not safe
}
