// Linked into every repro library. It watches launches and errors through the linker's --wrap, so that the
// user's source stays untouched, and turns a launcher's exit() or abort() into an answer.
#include <dlfcn.h>

#include <algorithm>
#include <csetjmp>
#include <cstring>
#include <exception>
#include <sstream>
#include <string>
#include <vector>

#ifdef __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#define GPU(name) hip##name
#define WRAPPER(prefix, name) __wrap_##prefix##hip##name
#define REAL(prefix, name) __real_##prefix##hip##name
using Properties = hipDeviceProp_t;
#else
#include <cuda_runtime_api.h>
#define GPU(name) cuda##name
#define WRAPPER(prefix, name) __wrap_##prefix##cuda##name
#define REAL(prefix, name) __real_##prefix##cuda##name
using Properties = cudaDeviceProp;
#endif

#include "kscan_entry.h"
#include "kscan_record.h"

using Error = GPU(Error_t);
using Stream = GPU(Stream_t);
extern "C" Error REAL(, GetLastError)();

namespace kscan {
namespace {

constexpr size_t kMaxLaunches = 64;

std::jmp_buf way_out;
std::string failure, report;
std::vector<std::string> launches;
Error first_error;
Record* record;
long long returned;
#ifndef __HIP_PLATFORM_AMD__
void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_GLOBAL);  // the code may call it without the runtime
#endif

std::vector<void (*)(Record*)>& units() {
  static std::vector<void (*)(Record*)> all;
  return all;
}

[[noreturn]] void leave(const char* kind, const char* why) {
  failure = std::string(kind) + ": " + why;
  std::longjmp(way_out, 1);
}

template <class Triple>
std::string list(const Triple& x, const Triple& y, const Triple& z) {
  return "[" + std::to_string(x) + "," + std::to_string(y) + "," + std::to_string(z) + "]";
}

void note_launch(dim3 grid, dim3 block) {
  std::string launch = "[" + list(grid.x, grid.y, grid.z) + "," + list(block.x, block.y, block.z) + "]";
  const bool is_new = std::find(launches.begin(), launches.end(), launch) == launches.end();
  if (is_new && launches.size() < kMaxLaunches) launches.push_back(launch);
}

Error note_error(Error error) {
  if (first_error == GPU(Success)) first_error = error;
  return error;
}

}  // namespace

const char* guarded(void (*body)(void*), void* context) {
  failure.clear();
  launches.clear();
  returned = 0;
  first_error = GPU(DeviceSynchronize)();
  if (first_error != GPU(Success)) {
    return (failure = std::string("cannot use the GPU: ") + GPU(GetErrorString)(first_error)).c_str();
  }
  if (!setjmp(way_out)) {
    try {
      body(context);
    } catch (const std::exception& error) {
      failure = std::string("refused: ") + error.what();
    } catch (...) {
      failure = "refused: an exception";
    }
  }
  note_error(REAL(, GetLastError)());
  const Error fault = GPU(DeviceSynchronize)();
  if (fault != GPU(Success)) {
    failure = std::string("device fault: ") + GPU(GetErrorString)(fault);
  } else if (first_error != GPU(Success)) {
    failure = std::string("failed call: ") + GPU(GetErrorString)(first_error);
  }
  return failure.empty() ? nullptr : failure.c_str();
}

void missing(const char* function) { leave("not built", function); }
void stop_host() { leave("stopped", "by the probe"); }
void note_returned(long long value) { returned = value; }
void read_device_properties(void* properties) { note_error(GPU(GetDeviceProperties)(static_cast<Properties*>(properties), 0)); }
Record* host_record() { return record; }

bool register_unit(void (*arm)(Record*)) {
  units().push_back(arm);
  return true;
}

}  // namespace kscan

using namespace kscan;

KSCAN_EXPORT long long kscan_returned() { return returned; }

// Makes the probes record, and `site` stop the run when one thread has wrapped there `stop_at` times.
KSCAN_EXPORT int kscan_arm(int site, int stop_at) {
#ifdef __HIP_PLATFORM_AMD__
  const Error error = hipHostMalloc(reinterpret_cast<void**>(&record), sizeof(Record), hipHostMallocMapped);
#else
  const Error error = cudaHostAlloc(reinterpret_cast<void**>(&record), sizeof(Record), cudaHostAllocMapped);
#endif
  if (error != GPU(Success)) return error;
  *record = Record{site, stop_at, {}};
  for (auto arm : units()) arm(record);
  return REAL(, GetLastError)();
}

// The launches of the last call and what the probes saw, as JSON.
KSCAN_EXPORT const char* kscan_report() {
  std::ostringstream json;
  json << "{\"launches\":[";
  for (size_t i = 0; i < launches.size(); ++i) json << (i ? "," : "") << launches[i];
  json << "],\"sites\":[";
  for (int i = 0; record && i < kMaxSites; ++i) {
    const Site& site = record->sites[i];
    json << (i ? "," : "") << "{\"reached\":" << site.reached << ",\"wraps\":" << site.wraps
         << ",\"on_device\":" << site.on_device << ",\"bits\":" << site.bits << ",\"is_signed\":" << site.is_signed
         << ",\"operation\":" << site.operation << ",\"block\":" << list(site.block[0], site.block[1], site.block[2])
         << ",\"thread\":" << list(site.thread[0], site.thread[1], site.thread[2]) << ",\"left\":" << site.left
         << ",\"right\":" << site.right << ",\"kept\":" << site.kept << "}";
  }
  json << "]}";
  return (report = json.str()).c_str();
}

extern "C" {

void kscan_absent() { missing("a function in another file"); }

void __wrap_exit(int status) { leave("refused", ("exit(" + std::to_string(status) + ")").c_str()); }
void __wrap_abort() { leave("refused", "abort()"); }
void __wrap___assert_fail(const char* condition, const char*, unsigned, const char*) {
  leave("refused", (std::string("assert(") + condition + ")").c_str());
}

Error WRAPPER(, GetLastError)() { return note_error(REAL(, GetLastError)()); }

unsigned REAL(__, PushCallConfiguration)(dim3, dim3, size_t, Stream);
unsigned WRAPPER(__, PushCallConfiguration)(dim3 grid, dim3 block, size_t shared, Stream stream) {
  note_launch(grid, block);
  return REAL(__, PushCallConfiguration)(grid, block, shared, stream);
}

#define WATCH_LAUNCH(name)                                                                                     \
  Error REAL(, name)(const void*, dim3, dim3, void**, size_t, Stream);                                         \
  Error WRAPPER(, name)(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared, Stream stream) { \
    note_launch(grid, block);                                                                                  \
    return note_error(REAL(, name)(kernel, grid, block, arguments, shared, stream));                           \
  }
WATCH_LAUNCH(LaunchKernel)
WATCH_LAUNCH(LaunchCooperativeKernel)

#ifndef __HIP_PLATFORM_AMD__
Error __real_cudaLaunchKernelExC(const cudaLaunchConfig_t*, const void*, void**);
Error __wrap_cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void** arguments) {
  note_launch(config->gridDim, config->blockDim);
  return note_error(__real_cudaLaunchKernelExC(config, kernel, arguments));
}
#endif
}
