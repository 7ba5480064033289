id: blindarray_improper_detector
label: Improper Source Detector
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
- id: model
  label: Model
  dtype: enum
  default: "'receiver'"
  options: ["'receiver'", "'ideal'"]
  option_labels: [Real receiver, Ideal (no carrier offset)]
- id: method
  label: Method
  dtype: enum
  default: "'mdl'"
  options: ["'mdl'", "'glrt'"]
  option_labels: [MDL, GLRT]
- id: pfa
  label: False alarms (per frame)
  dtype: real
  default: "1e-3"
  hide: ${ 'none' if 'glrt' in method else 'all' }
- id: max_rank
  label: Maximum rank
  dtype: raw
  default: None
  hide: part
- id: hold
  label: Hold (frames)
  dtype: int
  default: "3"
  hide: part
- id: live
  label: Live
  dtype: bool
  default: "False"
  options: ["False", "True"]
  option_labels: ["No", "Yes"]

inputs:
- label: frames
  domain: stream
  dtype: complex
  vlen: ${ num_channels * frame_len }

outputs:
- label: count
  domain: stream
  dtype: int
  optional: true
- label: circularity
  domain: stream
  dtype: float
  vlen: ${ num_channels }
  optional: true
- id: detection
  domain: message
  optional: true

asserts:
- ${ 2 <= num_channels <= 64 }
- ${ 16 <= frame_len <= 1048576 }
- ${ 0 < pfa < 1 }
- ${ max_rank is None or max_rank >= 1 }
- ${ hold >= 1 }

templates:
  imports: from gnuradio import blindarray
  make: |-
    blindarray.improper_detector(
        ${num_channels}, ${frame_len}, method=${method}, pfa=${pfa}, model=${model},
        max_rank=${max_rank}, hold=${hold}, live=${live})
  callbacks:
  - set_pfa(${pfa})
  - set_max_rank(${max_rank})
  - set_hold(${hold})

documentation: |-
  Counts the improper sources in each frame: BPSK, ASK, AM, MSK, GMSK, OQPSK and tones, but not QPSK, QAM or OFDM. The count may exceed the number of antennas.

  Input: frames from Array Vectorize.

  Output: the count, -1 for an unusable frame; the largest circularity coefficients, 0 to 1 (connect count too); and a detection message, with carriers and channel health, when something has changed.

  Model: Real receiver searches for carriers, and tolerates DC, IQ imbalance, filtered noise and impulses. Ideal needs every carrier at exactly 0 Hz.
  Method: MDL needs no setting. GLRT keeps to a false-alarm rate.
  False alarms: GLRT's chance, in one frame, of counting a source that is not there.
  Maximum rank: the most principal axes to use; None is automatic.
  Hold: frames for which a change must last before a message tells of it.
  Live: never hold the radio up; frames that cannot be handled in time repeat the newest count.

file_format: 1
