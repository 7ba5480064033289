id: blindarray_direction_finder
label: Direction Finder
category: "[Blind Array]"
flags: [python]

parameters:
- id: shape
  label: Array
  dtype: enum
  default: circular
  options: [circular, linear, custom]
  option_labels: [Circular, Linear, Positions]
- id: num_channels
  label: Channels
  dtype: int
  default: "4"
  hide: ${ 'all' if shape == 'custom' else 'none' }
- id: size
  label: Radius or spacing
  dtype: real
  default: "0.3"
  hide: ${ 'all' if shape == 'custom' else 'none' }
- id: positions
  label: Positions (x, y)
  dtype: raw
  default: "[(0, 0), (0.4, 0), (0, 0.4)]"
  hide: ${ 'none' if shape == 'custom' else 'all' }
- id: unit
  label: Unit
  dtype: enum
  default: "'wavelengths'"
  options: ["'wavelengths'", "'metres'"]
  option_labels: [Wavelengths, Metres]
- id: frequency
  label: Frequency (Hz, 0 = tags)
  dtype: real
  default: "0"
  hide: ${ 'part' if 'metres' in unit else 'all' }
- id: phase_matched
  label: Channels matched in phase
  dtype: bool
  default: "False"
  options: ["False", "True"]
  option_labels: ["No", "Yes"]
  hide: part
- id: reference_bearing
  label: Reference bearing (deg)
  dtype: raw
  default: None
  hide: part
- id: calibrating
  label: Calibrating
  dtype: bool
  default: "False"
  options: ["False", "True"]
  option_labels: ["No", "Yes"]
- id: load_from
  label: Load calibration
  dtype: file_open
  default: ""
  hide: part
- id: save_to
  label: Save calibration
  dtype: file_save
  default: ""
  hide: part

inputs:
- id: mixing
  domain: message

outputs:
- id: bearings
  domain: message
  optional: true

asserts:
- ${ 2 <= num_channels <= 64 }
- ${ size > 0 }
- ${ frequency >= 0 }

templates:
  imports: from gnuradio import blindarray
  make: |-
    blindarray.direction_finder(
    % if shape == 'custom':
        blindarray.Geometry(${positions}, ${frequency}, ${unit}),
    % else:
        blindarray.${shape}_array(${num_channels}, ${size}, ${frequency}, ${unit}),
    % endif
        phase_matched=${phase_matched}, reference_bearing=${reference_bearing}, calibrating=${calibrating},
        load_from=${load_from}, save_to=${save_to})
  callbacks:
  - set_reference_bearing(${reference_bearing})
  - set_calibrating(${calibrating})

documentation: |-
  Gives a bearing for each source, so there can be more bearings than antennas. Angles are degrees anticlockwise from the x axis.

  Input: the mixing message from GGF Identify.

  Output: the bearings message. No bearing is called reliable until the channels' phases are known.

  Array: Circular has channel 0 at 0 degrees and goes anticlockwise. Linear lies along x, with broadside at 90 degrees.
  Radius or spacing, Positions: in the chosen Unit.
  Frequency: in Hz, for metres; 0 takes it from the stream's rx_freq.
  Channels matched in phase: the receiver needs no calibration, like a KrakenSDR. A USRP is not matched.
  Reference bearing: where the calibration source is, in degrees. None is a reference fed to all channels in phase.
  Calibrating: while Yes, calibrate on the strongest source. Drive it from a check box.
  Load calibration, Save calibration: JSON files; leave empty for none.

file_format: 1
