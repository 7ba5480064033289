channels: [conda-forge, nodefaults]
dependencies:
  - gnuradio=3.10.12
  - numpy>=2
  - scipy
  - pip
  - qwt=6.3.0=*_0  # later builds are for Qt 6, and abort GNU Radio's Qt 5 sinks
