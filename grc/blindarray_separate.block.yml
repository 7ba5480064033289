id: blindarray_separate
label: Separate Sources
category: "[Blind Array]"
flags: [python]

parameters:
- id: num_channels
  label: Channels
  dtype: int
  default: "4"
- id: frame_len
  label: Frame (samples)
  dtype: int
  default: "4096"
- id: num_outputs
  label: Outputs
  dtype: int
  default: "4"

inputs:
- label: frames
  domain: stream
  dtype: complex
  vlen: ${ num_channels * frame_len }

outputs:
- domain: stream
  dtype: complex
  multiplicity: ${ num_outputs }
- id: separation
  domain: message
  optional: true

asserts:
- ${ 2 <= num_channels <= 64 }
- ${ 16 <= frame_len <= 1048576 }
- ${ 1 <= num_outputs <= 16 }

templates:
  imports: from gnuradio import blindarray
  make: blindarray.separate(${num_channels}, ${frame_len}, num_outputs=${num_outputs})

documentation: |-
  Gives each source a stream of its own, ready for a demodulator. With more sources than antennas, it can still separate BPSK, ASK and AM.

  Input: the tagged frames from GGF Identify.

  Output: complex streams at the input's sample rate, each source still on its carrier. A source keeps its port, gain and phase; an idle port gives zeros. The separation message tells each port's source id and estimated SINR in dB.

  Outputs: 1 to 16. Sources beyond that are suppressed, but not put out.

file_format: 1
