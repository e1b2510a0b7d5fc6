#pragma once
#define MOST_ELEMENTS 100000000000
constexpr int64_t kMostRows = 2000000000;
