"""The `cloud` section: where and how a job is submitted."""

from deepspeech2.config.section import Section


class CloudConfig(Section):
    pass
