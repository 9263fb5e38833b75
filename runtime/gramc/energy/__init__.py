"""Terms and rules under the data of one run: their values, tables and totals, in float64."""
