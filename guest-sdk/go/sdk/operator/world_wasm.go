package operator

import _ "wasmill/internal/wit/operator_world"
