#!/usr/bin/env python3
"""Scores `llmctl redact` on the files in bench/sentences, filled with values from Faker, which must be installed."""

import argparse
import importlib
import json
import random
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import redact
import servers

LOCALES = (
    "en_US en_GB en_AU en_CA en_IN en_NZ de_DE de_CH fr_FR es_ES es_MX it_IT nl_NL pl_PL pt_BR pt_PT sv_SE da_DK "
    "no_NO fi_FI cs_CZ ru_RU tr_TR ja_JP ko_KR zh_TW"
)
IBAN_LOCALES = "en_GB en_IE de_DE de_AT de_CH fr_FR es_ES it_IT nl_NL nl_BE pl_PL pt_PT fi_FI no_NO tr_TR el_GR ro_RO"
SLOTS_BY_ENTITY = {
    "PHONE_NUMBER": "phone usphone e164 msisdn cnphone cnline",
    "CREDIT_CARD": "card",
    "IBAN_CODE": "iban",
    "US_SSN": "ssn dashedssn",
    "EMAIL_ADDRESS": "email",
    "IP_ADDRESS": "ip ip4 ip6",
    "CN_RESIDENT_ID": "cnid",
}
ENTITIES = {slot: entity for entity, slots in SLOTS_BY_ENTITY.items() for slot in slots.split()}


def make_slots(rng: random.Random) -> dict[str, Callable[[], object]]:
    faker = importlib.import_module("faker").Faker
    faker.seed(rng.random())
    us, cn = faker("en_US"), faker("zh_CN")
    world, banks = ([faker(locale) for locale in names.split()] for names in (LOCALES, IBAN_LOCALES))

    def shaped(*shapes: str) -> Callable[[], object]:
        """In a shape, # is a digit, % one that is not 0, and ? a letter."""
        return lambda: us.bothify(rng.choice(shapes)).upper()

    def in_fours(value: str) -> str:
        return rng.choice(["", "", " ", " ", "-"]).join(re.findall(".{1,4}", value))

    def iban() -> str:
        """Some locales make the wrong length or check digits."""
        value: str = rng.choice(banks).iban()
        return in_fours(value) if int("".join(str(int(c, 36)) for c in value[4:] + value[:4])) % 97 == 1 else iban()

    return {
        "phone": lambda: rng.choice(world).phone_number().strip(),
        "usphone": us.phone_number,
        "e164": shaped("+1%##%######", "+447#########", "+4915#########", "+336########", "+919#########"),
        "msisdn": us.msisdn,
        "cnphone": lambda: re.sub(r"(...)(....)", rng.choice([r"\1\2", r"\1 \2 ", r"\1-\2-"]), cn.phone_number()),
        "cnline": shaped("010-%#######", "0755-%#######", "(021)%#######", "400-%##-####", "0571%#######"),
        "card": lambda: in_fours(us.credit_card_number()),
        "iban": iban,
        "ssn": lambda: us.ssn().replace("-", rng.choice(["-", "-", " ", ""])),
        "dashedssn": us.ssn,
        "email": lambda: rng.choice(world).email(safe=False),
        "ip": lambda: rng.choice([us.ipv4, us.ipv4, us.ipv4_private, us.ipv6])(),
        "ip4": us.ipv4,
        "ip6": us.ipv6,
        "cnid": cn.ssn,
        "name": us.name,
        "cnname": cn.name,
        "street": us.street_address,
        "zip": us.zipcode_plus4,
        "date": lambda: us.date(
            rng.choice(["%F", "%d.%m.%Y", "%m/%d/%Y", "%d-%m-%y", "%Y%m%d", "%d %b %Y"]), 18 * 10**8
        ),
        "time": shaped("1#:3#", "0#:1#:2#", "1#.4#"),
        "stamp": shaped("202#-0%-1# 1#:2#:3#,###", "202#-1#-0%T0#:4#:5#Z", "Mar 1# 0#:1#:2#"),
        "epoch": shaped("17########", "16###########"),
        "snowflake": shaped("1##################", "%#################"),
        "order": shaped(
            "%#######", "%#########", "1##-#######-#######", "ORD-202#-######", "%###-####", "202#0%1#%#######"
        ),
        "tracking": shaped("1Z###??#%#########", "9400 1### #### #### #### ##", "%###########", "SF%############"),
        "serial": shaped("??-####-####", "%##-####-###", "%###-###-####-?", "0%#-#####-##"),
        "price": shaped("$%,###.##", "%##.## EUR", "% ### ### kr", "€%.###.###,##", "¥%####"),
        "big": shaped("%,###,###", "%# ### ###", "%.###.###", "%######", "%########"),
        "int": shaped("%####", "%######", "%#######", "%#########"),
        "small": shaped("%", "%#", "%##", "%###"),
        "nine": shaped("%########"),
        "version": shaped("%.#.#.#", "1#.0.%###.%#", "%.%#.0.%##"),
        "version3": shaped("%.#.#", "%.%#.%#", "202#.%.%"),
        "isbn": lambda: rng.choice([us.isbn10, us.isbn13])(),
        "ean": us.ean13,
        "imei": lambda: next(n for n in iter(shaped("35#############", "86#############"), "") if passes_luhn(str(n))),
        "coordinates": lambda: f"{us.latitude()}, {us.longitude()}",
        "uuid": us.uuid4,
        "sha": us.sha1,
        "mac": us.mac_address,
    }


def passes_luhn(digits: str) -> bool:
    return sum(sum(divmod(int(digit) << place % 2, 10)) for place, digit in enumerate(reversed(digits))) % 10 == 0


def fill(sentence: str, slots: dict[str, Callable[[], object]]) -> dict[str, Any]:
    """Returns a record like those of presidio-research."""
    text, spans = "", []
    for index, part in enumerate(re.split(r"\{(\w+)\}", sentence.replace(r"\n", "\n").replace(r"\t", "\t"))):
        start = len(text)
        text += str(slots[part]()) if index % 2 else part
        if index % 2 and part in ENTITIES:
            spans.append({"entity_type": ENTITIES[part], "start_position": start, "end_position": len(text)})
    return {"full_text": text, "spans": spans}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--verbose", action="store_true", help="show each text that has a mistake")
    arguments = parser.parse_args()
    slots = make_slots(random.Random(arguments.file.name))
    records = [fill(line, slots) for line in arguments.file.read_text().splitlines()[1:] for _ in range(10)]

    with servers.llmd(None) as server:
        command = server.command("llmctl", "redact", "--json")
        texts = [record["full_text"].encode() for record in records]
        found = {text: json.loads(subprocess.check_output(command, input=text, env=server.env)) for text in texts}

    for record, text in zip(records, texts, strict=True) if arguments.verbose else []:
        if any(min(s.recall, s.precision) < 1 for s in redact.score([record], found.__getitem__).values()):
            print(repr(text.decode()), [(item["type"], text[item["start"] : item["end"]]) for item in found[text]])
    for name, s in sorted(redact.score(records, found.__getitem__).items()):
        print(f"{name:12} {s.found:4} of {s.values:4}  recall {s.recall:.3f}  precision {s.precision:.3f}")


if __name__ == "__main__":
    main()
