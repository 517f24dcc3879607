"""Files and data frames with named columns: reading and writing."""
