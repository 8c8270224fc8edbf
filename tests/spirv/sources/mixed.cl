#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

typedef struct Link { global struct Link *next; float4 weight; char tag[3]; } Link;
constant short table[4] = {-1, 2, -3, 4};

__attribute__((noinline)) float total(const float *values, int count) {
  float sum = -0.0f;
  for (int n = 0; n < count; ++n) sum = fma(values[n], 0.1f, sum);
  return sum;
}

__attribute__((reqd_work_group_size(8, 1, 1)))
kernel void mixed(global Link *links, global float *out, global half *small, global long *keys,
                  volatile global int *counter, local float *scratch) {
  size_t index = get_global_id(0);
  float4 weight = links[index].next->weight;
  switch (keys[index]) {
    case -5000000000L: weight = weight.wzyx * (float)table[index & 3]; break;
    case 1L << 40: weight[index & 3] = INFINITY; break;
    case 7: weight.y = (float)sqrt((double)weight.x + 1e300); break;
  }
  scratch[get_local_id(0)] = isnan(weight.x) ? as_float(0x7fc01234) : weight.y / weight.z;
  barrier(CLK_LOCAL_MEM_FENCE);
  vstore_half_rtz(total(scratch, atomic_inc(counter)), index, small);
  out[index] = convert_int_sat_rtp(weight.w) % links[index].tag[2] + (float)(ulong)links;
  links[index + 1] = links[index];
}
