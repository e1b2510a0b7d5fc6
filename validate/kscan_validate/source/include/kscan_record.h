// What the probes write. It lies in host memory that the GPU can reach, so it outlives a trap.
#pragma once

namespace kscan {

constexpr int kMaxSites = 64;

struct Site {
  int reached, wraps, on_device, bits, is_signed, operation;
  unsigned block[3], thread[3];
  long long left, right, kept;
};

struct Record {
  int watched;   // the site that stops the run
  int stop_at;   // on this many wraps by one thread
  Site sites[kMaxSites];
};

// Each translation unit has device variables of its own, and registers a function that sets them.
bool register_unit(void (*arm)(Record*));
Record* host_record();
[[noreturn]] void stop_host();

}  // namespace kscan
