"""cuBLAS and cuBLASLt, over NumPy. Nothing here is loaded until a program calls one of them."""
