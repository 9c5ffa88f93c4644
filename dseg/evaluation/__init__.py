"""The boundary and region measures of the BSDS500 benchmark. Arrays in, numbers out."""
