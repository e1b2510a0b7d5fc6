// OpenMP's header belongs to a compiler, and libclang comes without one. These are the parts that host code often uses.
#pragma once

extern "C" {
typedef struct { void* state; } omp_lock_t;
typedef struct { void* state; } omp_nest_lock_t;

int omp_get_thread_num(), omp_get_num_threads(), omp_get_max_threads(), omp_get_thread_limit(), omp_get_num_procs();
int omp_in_parallel(), omp_get_dynamic(), omp_get_nested(), omp_get_level(), omp_get_max_active_levels();
void omp_set_num_threads(int), omp_set_dynamic(int), omp_set_nested(int), omp_set_max_active_levels(int);
double omp_get_wtime(), omp_get_wtick();

void omp_init_lock(omp_lock_t*), omp_destroy_lock(omp_lock_t*), omp_set_lock(omp_lock_t*), omp_unset_lock(omp_lock_t*);
void omp_init_nest_lock(omp_nest_lock_t*), omp_destroy_nest_lock(omp_nest_lock_t*);
void omp_set_nest_lock(omp_nest_lock_t*), omp_unset_nest_lock(omp_nest_lock_t*);
int omp_test_lock(omp_lock_t*), omp_test_nest_lock(omp_nest_lock_t*);
}
