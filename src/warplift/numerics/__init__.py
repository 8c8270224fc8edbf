"""What the hardware computes where PTX gives only a bound, and the records that it reads."""
