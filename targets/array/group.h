#pragma once

// The loops of a kernel fall into groups. A call runs a range of each group's flattened positions.
typedef enum ArrayGroup { ARRAY_BATCH, ARRAY_ROWS, ARRAY_LANES, ARRAY_GROUPS } ArrayGroup;
