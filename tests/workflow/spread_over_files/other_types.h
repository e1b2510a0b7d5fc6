#pragma once
using row_t = int;
typedef int stride_t;
#define OFFSET_T int
