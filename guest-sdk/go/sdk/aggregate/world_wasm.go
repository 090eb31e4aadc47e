package aggregate

import _ "wasmill/internal/wit/aggregate_world"
