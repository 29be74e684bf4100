import unittest

import rfprint


class SurveyTest(unittest.TestCase):
    def test_each_radio_has_the_packets_of_one_transmitter(self) -> None:
        capture = rfprint.simulate(3, 12)
        packets = rfprint.detect(capture.samples, capture.rate)
        result = rfprint.survey(packets)
        self.assertEqual(len(result["radios"]), 3)
        for radio in result["radios"]:
            labels = {packets.labels[index] for index in radio["packets"]}
            self.assertEqual(labels, set(radio["addresses"]))
            self.assertIn(f"{radio['name']},no,no,{radio['addresses'][0]}", result["roster"])
