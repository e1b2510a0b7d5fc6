#pragma once
#define MOST_ELEMENTS 1000000
constexpr int64_t kMostRows = 4096;
