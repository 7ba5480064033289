title: gr-blindarray
version: 0.1.0
brief: Count, identify, separate and locate transmitters with an uncalibrated antenna array
tags: [sdr, array processing, blind source separation, direction finding, usrp, sigmf]
author: [The gr-blindarray developers]
copyright_owner: [The gr-blindarray developers]
license: GPL-3.0-or-later
gr_supported_version: ["3.10"]
description: |-
  Python blocks that frame the streams of a multichannel receiver, count the sources in each frame and
  blindly identify their mixing matrix, also with more sources than antennas. Further blocks separate the
  sources, give their bearings, and record and replay SigMF.
