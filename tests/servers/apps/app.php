<?php
$seconds = (float) substr($_SERVER["REQUEST_URI"], 1);
if ($seconds > 0) {
    touch("began");
}
// A signal ends one sleep early.
for ($end = microtime(true) + $seconds; microtime(true) < $end;) {
    usleep(20000);
}
echo "done";
