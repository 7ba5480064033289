"""A stand-in for `uhd.usrp_source`, with its tags, overflows and phase jumps. It opens no device."""

import numbers
import re
import time

import numpy as np
from gnuradio import blindarray as ba
from gnuradio import gr, uhd
from gnuradio.blindarray.blocks.tags import add_tags

REAL_SOURCE = uhd.usrp_source
EPOCH = 1_700_000_000

_TYPES = {
    "float": numbers.Real,
    "int": numbers.Integral,
    "SupportsFloat": numbers.Real,
    "SupportsInt": numbers.Integral,
    "bool": bool,
    "str": str,
    "device_addr_t": str,  # converts implicitly
    "stream_args_t": uhd.stream_args_t,
    "time_spec_t": uhd.time_spec_t,
    "tune_request_t": uhd.tune_request_t.__mro__[1],
}


def check_call(name, args):
    """Raise unless one of the signatures in the real binding's docstring accepts `args`."""
    for signature in re.findall(rf"{name}\(self: [\w.]+(.*)\) ->", getattr(REAL_SOURCE, name).__doc__):
        parameters = re.findall(r", \w+: (?:\w+\.)*(\w+)(?: \| [\w.]+)*( =)?", signature)
        required = sum(not default for _, default in parameters)
        typed = all(isinstance(arg, _TYPES.get(kind, ())) for arg, (kind, _) in zip(args, parameters, strict=False))
        if typed and required <= len(args) <= len(parameters):
            return
    raise TypeError(f"uhd.usrp_source.{name} does not take {args}")


class UsrpStandIn(gr.sync_block):
    """Streams `scene` slowly. Each tuning gives the channels new phases; `calls` lists what was called."""

    scene = None

    def __init__(self, *args):
        check_call("__init__", args)
        self.calls, channels = [], len(args[1].channels)
        gr.sync_block.__init__(self, "usrp_stand_in", None, [np.complex64] * channels)
        self._rng, self._clock = np.random.default_rng(0), 0
        self._rate = self._frequency = 1.0
        self._phases, self._lost, self._tag_now = np.ones(channels), 0, True

    def __getattr__(self, name):
        if not (name.startswith(("set_", "get_", "clear_")) and not hasattr(gr.block, name)):
            return super().__getattr__(name)

        def call(*args):
            check_call(name, args)
            self.calls.append((name, *args))
            return getattr(UsrpStandIn, f"_{name}", lambda *_: None)(self, *args)

        return call

    def overflow(self, lost):
        self._lost = lost

    def work(self, input_items, output_items):
        time.sleep(0.004)
        lost, self._lost = self._lost, 0
        tagged, self._tag_now = self._tag_now or lost, False
        self._clock += lost
        count, seconds = min(len(output_items[0]), 16384), divmod(self._clock / self._rate, 1)
        tags = {
            "rx_time": (EPOCH + int(seconds[0]), seconds[1]),
            "rx_rate": self._rate,
            "rx_freq": self._frequency,
        }
        for port, samples in enumerate(self.scene.samples(count, self._clock) * self._phases[:, None]):
            output_items[port][:count] = samples
            add_tags(self, port, self.nitems_written(port), tags if tagged else {})
        self._clock += count
        return count

    def _set_samp_rate(self, rate):
        self._rate, self._tag_now = float(rate), True

    def _set_center_freq(self, request, channel=0):
        request = uhd.tune_request(request) if isinstance(request, numbers.Real) else request
        reached = uhd.tune_result_t()
        reached.actual_rf_freq = request.rf_freq or request.target_freq
        reached.actual_dsp_freq = reached.actual_rf_freq - request.target_freq
        self._phases = np.exp(2j * np.pi * self._rng.random(len(self._phases)))
        self._frequency, self._tag_now = request.target_freq, True
        return reached

    def _get_time_now(self, board=0):
        return uhd.time_spec(EPOCH + self._clock / self._rate)


def stand_in_for(kinds, channels, **options):
    """A class to put in place of `uhd.usrp_source`."""
    return type("UsrpStandIn", (UsrpStandIn,), {"scene": ba.simulation.random_scene(kinds, channels, 20, **options)})
