"""Stands in for `clickhouse-client`, with the same engine in this process.

Usage: clickhouse.py DIRECTORY QUERY...

An `INSERT INTO table FORMAT name` reads standard input. A failure exits with ClickHouse's code.
"""

import re
import sys

from chdb.session import Session


def main(directory: str, queries: list[str]) -> int:
    session = Session(directory)
    try:
        for query in queries:
            query = re.sub(r"^(INSERT INTO \w+) FORMAT", r"\1 FROM INFILE '/dev/stdin' FORMAT", query)
            sys.stdout.buffer.write(session.query(query).bytes())
    except Exception as error:
        print(error, file=sys.stderr)
        code = re.search(r"Code: (\d+)", str(error))
        return int(code[1]) % 256 or 255 if code else 1
    finally:
        session.close()
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
