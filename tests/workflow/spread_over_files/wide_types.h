#pragma once
using row_t = int64_t;
typedef long long stride_t;
#define OFFSET_T int64_t
