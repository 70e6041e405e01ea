# 800G Ethernet through pluggable optical modules.
preset: ethernet-800
latency: 600ns        # assumed: the modules' signal processors add 100 ns
energy: 18.75pJ/bit   # 14 to 16 W a port (Broadcom, in Laser Focus World)
