#include <torch/extension.h>

__global__ void use(int count);

struct Work {
  int end;
};

void doubled_from_three(int n) {
  TORCH_CHECK(n <= 1024);
  int size = 3;
  while (size < n) size *= 2;
  use<<<1, 1>>>(size * 2000000);  // not safe
}

void doubled_from_one(int n) {
  TORCH_CHECK(n <= 1024);
  int size = 1;
  while (size < n) size *= 2;
  use<<<1, 1>>>(size * 2000000);  // safe
}

void halved_until_a_break(int n, bool enough) {
  int size = n;
  while (size > 32) {
    if (enough) break;
    size /= 2;
  }
  use<<<1, 1>>>(size * 4);  // not safe
}

void halved_to_the_end(int n) {
  int size = n;
  while (size > 32) size /= 2;
  use<<<1, 1>>>(size * 4);  // safe
}

void counted_down_until_found(int n, const bool* found) {
  int i = n;
  for (; i > 0 && !found[i]; --i) {
  }
  use<<<1, 1>>>(i * 4);  // not safe
}

void a_counter_that_waits(const bool* ready) {
  int polls = 0;
  for (int done = 0; done < 4; ++polls) {
    if (!ready[polls]) continue;
    ++done;
  }
  use<<<1, 1>>>(polls * 65536);  // not safe
}

void a_bound_that_grows(const bool* more) {
  Work work = {4};
  int i = 0;
  for (; i < work.end; ++i) {
    if (more[i]) work.end += 1;
  }
  use<<<1, 1>>>(i * 65536);  // not safe
}

void set_by_the_step(int n) {
  int size = n;
  for (int i = 0; i < 4; ++i, size = 1) {
    use<<<1, 1>>>(size * 4);  // not safe
  }
}
