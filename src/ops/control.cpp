#include "ops/control.h"
