// Plain C: the fallback, and the yardstick for the vector versions.
#include "kernels/bags/serial.h"
#include "kernels/compare/serial.h"
#include "kernels/fill/serial.h"
#include "kernels/gather/serial.h"
#include "kernels/isa/table.h"
#include "kernels/randn/serial.h"
#include "kernels/rowwise/serial.h"

const Kernels serial_kernels = KERNEL_TABLE("serial");
