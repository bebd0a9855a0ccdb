/* A stand-in for CUDA's driver, with three cards and the signatures of cuda.h. */
#include <stdlib.h>
#include <string.h>

long current = -1, flags, live;

int cuInit(unsigned options) { return options != 0; }
int cuDeviceGetCount(int *count) { *count = 3; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetUuid_v2(char *uuid, int device) { memset(uuid, device, 16); return 0; }
int cuDevicePrimaryCtxSetFlags_v2(int device, unsigned wanted) { flags = wanted; return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = (void *)((1L << 40) + device); return 0; }
int cuCtxSetCurrent(void *context) { current = (long)context - (1L << 40); return 0; }
int cuGetErrorString(int status, const char **text) { *text = status == 2 ? "out of memory" : NULL; return 0; }
int cuMemFreeHost(void *address) { free(address); live--; return 0; }

int cuMemHostAlloc(void **address, size_t size, unsigned options) {
    if (size > 1L << 32) return 2;
    *address = malloc(size);
    live++;
    return 0;
}
