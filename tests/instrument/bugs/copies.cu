__device__ void copy_async(int *to, const int *from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(to)), "l"(from)
               : "memory");
}
__device__ void commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int left> __device__ void wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(left) : "memory");
}

// race
BUG(copy_read_before_its_wait) {
  __shared__ int s[128];
  copy_async(&s[T], &in[I]);
  commit();
  if (mended) wait<0>();
  out[I] = s[T];
  wait<0>();
}

// race: https://github.com/NVIDIA/Fuser/pull/3438
BUG(barrier_before_the_wait) {
  __shared__ int s[128];
  copy_async(&s[T], &in[I]);
  commit();
  if (!mended) __syncthreads();
  wait<0>();
  if (mended) __syncthreads();
  out[I] = s[127 - T];
}

// race
BUG(one_group_too_many_in_flight) {
  __shared__ int s[2][128];
  for (int stage = 0; stage < 2; stage++) {
    copy_async(&s[stage][T], &in[I + stage]);
    commit();
  }
  wait<1>();
  out[I] = s[mended ? 0 : 1][T];
  wait<0>();
}

// race: a group's wait does not cover a copy that is in no group.
BUG(copy_never_committed) {
  __shared__ int s[128];
  copy_async(&s[T], &in[I]);
  if (mended) commit();
  wait<0>();
  out[I] = s[T];
}

// race
BUG(source_changed_in_flight) {
  __shared__ int s[128];
  state[I] = in[I];
  copy_async(&s[T], &state[I]);
  commit();
  if (mended) wait<0>();
  state[I] = 0;
  wait<0>();
  out[I] = s[T];
}

// race
BUG(stage_refilled_while_read) {
  __shared__ int s[128];
  int sum = 0;
  for (int round = 0; round < in[2]; round++) {
    copy_async(&s[T], &in[I + round]);
    commit();
    wait<0>();
    __syncthreads();
    sum += s[127 - T];
    if (mended) __syncthreads();
  }
  out[I] = sum;
}
