#include "spread.h"

WASMILL_AGGREGATE(declare, add, merge, finish);
