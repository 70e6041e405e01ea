# 800G Ethernet through optics in the switch's package.
preset: ethernet-800
energy: 6.9pJ/bit   # 5.5 W a port (Broadcom, in Laser Focus World)
