typedef struct { char tag; double weight; int3 offsets; } Record;

kernel void scale(global float *x, constant float *factors, float extra, int count) {
    size_t i = get_global_id(0);
    if (i >= count) return;
    for (int n = 0; n < count; n++) x[i] += factors[n] * extra;
}

__attribute__((reqd_work_group_size(8, 2, 1)))
kernel void reverse(global int *values, local int *first, local int *second) {
    local int third[16];
    size_t i = get_local_id(1) * 8 + get_local_id(0);
    first[i] = second[i] = third[i] = values[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    values[i] = first[15 - i] + second[15 - i] + third[15 - i];
}

kernel void unpack(Record record, float2 pair, short small, global double4 *out) {
    *out += (double4)(record.tag + record.weight, record.offsets.z, pair.y, small);
}

kernel void sample(read_only image2d_t image, global int *out) { *out = get_image_width(image); }
