id: blindarray_tune_coherently
label: USRP Coherent Tuning
category: "[Blind Array]"
flags: [python]

parameters:
- id: usrp
  label: USRP Source ID
  dtype: name
  default: uhd_usrp_source_0
- id: num_channels
  label: Channels
  dtype: int
  default: "4"
- id: frequency
  label: Frequency (Hz)
  dtype: real
  default: "915e6"
- id: lo_offset
  label: LO offset (Hz)
  dtype: real
  default: "0"
- id: timed
  label: Timed
  dtype: bool
  default: "True"
  options: ["False", "True"]
  option_labels: ["No", "Yes"]

asserts:
- ${ 2 <= num_channels <= 64 }
- ${ frequency > 0 }

templates:
  imports: from gnuradio import blindarray
  make: blindarray.tune_coherently(self.${usrp}, ${num_channels}, ${frequency}, lo_offset=${lo_offset}, timed=${timed})
  callbacks:
  - blindarray.tune_coherently(self.${usrp}, ${num_channels}, ${frequency}, lo_offset=${lo_offset}, timed=${timed})

documentation: |-
  Tunes all channels of a UHD: USRP Source alike, once its LO sources are set, and again when Frequency changes. The source block itself tunes one channel after another. Give that block a constant frequency, so that it does not retune too.

  USRP Source ID: the ID of that block.
  Frequency: in Hz.
  LO offset: in Hz. More than half the sample rate moves the LO's leakage out of the band.
  Timed: all channels switch at one device time, 0.1 s on; set Array Vectorize's settling time to 0.25 s. A B210 needs No.

file_format: 1
