net.so: net.c
	$(CC) -O2 -shared -fPIC $< -lm -o $@

net.c:
	modelc build hf:sentence-transformers/all-MiniLM-L6-v2 -o $@ --embed file --target native
